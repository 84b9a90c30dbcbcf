import sqlite3

from orders import total_spent


def test_refunded_orders_are_left_out():
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE orders (customer, cents, refunded)")
    rows = [("c1", 500, False), ("c1", 300, True), ("c2", 900, False)]
    db.executemany("INSERT INTO orders VALUES (?, ?, ?)", rows)
    assert total_spent(db, "c1") == 500
    assert total_spent(db, "c3") == 0
