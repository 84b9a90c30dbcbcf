import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from jurygraph import HumanJudge, Judgment, Jury, Paused, SetupError
from jurygraph.runtime import telemetry
from tests.votes import Fixed, Hung, run

try:
    from opentelemetry.sdk.logs import LoggerProvider, export
except ImportError:  # before 1.46
    from opentelemetry.sdk._logs import LoggerProvider, export

CASE = {"id": "7", "input": "SECRET", "output": "SECRET"}


class Collector:
    def __init__(self):
        self._spans, self._logs = InMemorySpanExporter(), export.InMemoryLogRecordExporter()
        traces, logs = TracerProvider(), LoggerProvider()
        traces.add_span_processor(SimpleSpanProcessor(self._spans))
        logs.add_log_record_processor(export.SimpleLogRecordProcessor(self._logs))
        self.tracer, self.logger = traces.get_tracer("test"), logs.get_logger("test")

    @property
    def spans(self):
        return {span.name: span for span in self._spans.get_finished_spans()}

    @property
    def events(self):
        return [each.log_record for each in self._logs.get_finished_logs()]

    def text(self):
        return str(
            [each.to_json() for each in (*self.spans.values(), *self._logs.get_finished_logs())]
        )


@pytest.fixture
def sent(monkeypatch):
    """In place of the process's providers, which can be set only once."""
    collector = Collector()
    monkeypatch.setattr(telemetry, "_tracer", collector.tracer)
    monkeypatch.setattr(telemetry, "_logger", collector.logger)
    return collector


def explains(case):
    return Judgment(passed=False, score=0.25, reasoning="SECRET")


def crashes(case):
    raise ValueError(case.output)


def test_spans_nest_as_the_seats_do(sent, way):
    def calls(case):
        with sent.tracer.start_as_current_span("model call"):
            return True

    with sent.tracer.start_as_current_span("request"):
        run(way, Jury({"inner": Jury([calls]), "b": Fixed("P")}, name="top"), "vote", CASE)
    names = {span.context.span_id: name for name, span in sent.spans.items()}
    assert {
        name: names[span.parent.span_id] for name, span in sent.spans.items() if span.parent
    } == {
        "jury top": "request",
        "jury inner": "jury top",
        "judge b": "jury top",
        "judge calls": "jury inner",
        "model call": "judge calls",
    }


def test_each_result_is_an_event_of_its_span_and_holds_no_text(sent, way):
    run(way, Jury([explains, crashes]), "vote", CASE)
    events = {each.attributes["gen_ai.evaluation.name"]: each for each in sent.events}
    assert {each.event_name for each in events.values()} == {"gen_ai.evaluation.result"}
    assert events["explains"].span_id == sent.spans["judge explains"].context.span_id
    assert dict(events["explains"].attributes) == {
        "gen_ai.evaluation.name": "explains",
        "gen_ai.evaluation.score.label": "fail",
        "gen_ai.evaluation.score.value": 0.25,
        "jurygraph.case.id": "7",
    }
    assert (events["crashes"].attributes["error.type"], len(events)) == ("exception", 3)
    assert "SECRET" not in sent.text()


def test_an_exceptions_text_stays_out_too(sent):
    def unset(case):
        raise SetupError(case.output)

    with pytest.raises(SetupError):
        Jury([unset]).vote(CASE)
    assert sent.spans["jury jury"].attributes["error.type"] == "SetupError"
    assert "SECRET" not in sent.text()


def test_text_is_sent_where_it_is_asked_for(sent, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "EVENT_ONLY")
    Jury([explains]).seats["explains"].vote(CASE)
    assert sent.events[0].attributes["gen_ai.evaluation.explanation"] == "SECRET"
    assert "SECRET" not in sent.spans["judge explains"].to_json()


def test_a_pause_is_no_error_and_a_timeout_is(sent):
    with pytest.raises(Paused):
        Jury([HumanJudge(), Hung()], timeout=0.1).vote(CASE)
    for name in "judge human", "jury jury":
        assert sent.spans[name].attributes["jurygraph.unfinished"] == "paused"
    assert sent.spans["judge hung"].attributes["error.type"] == "timeout"
    assert [name for name, span in sent.spans.items() if not span.status.is_ok] == ["judge hung"]
