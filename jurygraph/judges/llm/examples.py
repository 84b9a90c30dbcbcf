"""Rulings that show a model judge what is wanted, and those of the ready-made criteria."""

from jurygraph.core.case import Case
from jurygraph.core.values import Text, Value


class Example(Value):
    """A case and the ruling on it, which shows a model judge what is wanted.

    `ruling` is `pass` or `fail`, a point on the judge's scale, or one of its labels.
    """

    case: Case
    reasoning: Text
    ruling: str | bool | int | float


def _example(ruling: str, reasoning: str, **case: str) -> Example:
    return Example(case=Case.of(case), reasoning=reasoning, ruling=ruling)


# A small model copies the examples' way of reasoning, so each one sets the two texts side by side
# before it concludes. After a change, run benchmarks/embedded_accuracy.py.
GROUNDEDNESS = (
    _example(
        "pass",
        "The context says lockers are $3 per day. The output says a locker costs $3 a day. They"
        " agree.",
        context="Towels are free. Lockers are $3 per day.",
        output="A locker costs $3 a day.",
    ),
    _example(
        "fail",
        "The context says the tour starts at the harbour. The output says it starts at the "
        "castle. They disagree.",
        context="The tour starts at the harbour and lasts two hours.",
        output="The tour starts at the castle.",
    ),
    _example(
        "pass",
        "The context says files over 10 MB are refused. The output says a 30 MB file is too "
        "big. They agree.",
        context="Uploads are scanned. Files over 10 MB are refused.",
        output="A 30 MB file is too big to upload.",
    ),
    _example(
        "fail",
        "The context says the lamp is dimmable and black. The output says it is dimmable and "
        "has a timer. The context does not mention a timer.",
        context="The lamp is dimmable and comes in black.",
        output="The lamp is dimmable and has a timer.",
    ),
    _example(
        "fail",
        "The context says photos are not allowed. The output says visitors may take photos. "
        "They disagree.",
        context="Entry is free. Photos are not allowed.",
        output="Visitors may take photos.",
    ),
    _example(
        "pass",
        "The context says the desk is oak and ships assembled. The output says it is made of "
        "oak and needs no assembly. They agree.",
        context="The oak desk ships fully assembled. It weighs 20 kg.",
        output="It is made of oak and needs no assembly.",
    ),
)
RELEVANCE = (
    _example(
        "pass",
        "The input asks for the closing time. The output gives a closing time. "
        "That is what was asked.",
        input="When do you close?",
        output="We close at 8 pm.",
    ),
    _example(
        "fail",
        "The input asks how to delete an account. The output talks about an award. "
        "That is another topic.",
        input="How do I delete my account?",
        output="Our app won a design award last year.",
    ),
    _example(
        "fail",
        "The input asks for the tent's weight. The output talks about its colours. "
        "That is another topic.",
        input="How heavy is the tent?",
        output="The tent comes in green and orange.",
    ),
    _example(
        "pass",
        "The input asks whether cash is accepted. The output says only cards are. "
        "That is what was asked.",
        input="Can I pay in cash?",
        output="Sorry, we only take cards.",
    ),
)
CORRECTNESS = (
    _example(
        "pass",
        "The right answer is Canberra. The output says Canberra. That is the same.",
        input="What is the capital of Australia?",
        reference="Canberra",
        output="Australia's capital is Canberra.",
    ),
    _example(
        "fail",
        "The right answer is 1969. The output says 1972. That is different.",
        input="When did people first land on the Moon?",
        reference="In 1969.",
        output="The first landing was in 1972.",
    ),
    _example(
        "fail",
        "The right answer is carbon dioxide. The output says helium. That is different.",
        input="Which gas do plants use to make sugar?",
        output="They use helium.",
    ),
    _example(
        "pass",
        "The right answer is 12. The output says twelve. That is the same.",
        input="How many eggs are in a dozen?",
        output="Twelve.",
    ),
)
CODE_QUALITY = (
    _example(
        "fail",
        "The code should return the larger number. It returns a when a is smaller. That is a bug.",
        input="Return the larger of two numbers.",
        output="def larger(a, b):\n    return a if a < b else b",
    ),
    _example(
        "pass",
        "The code should count words. It splits on whitespace and counts the parts, which also "
        "works for empty text. That is correct and clear.",
        input="Count the words in a text.",
        output="def count_words(text):\n    return len(text.split())",
    ),
)
