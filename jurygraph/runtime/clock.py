"""The time by which calls wait for a provider. Tests put a faster one in its place."""

import asyncio
import time

now = time.monotonic
sleep = asyncio.sleep
