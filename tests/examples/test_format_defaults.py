"""What a third party's wire format gets without writing it."""

from warmprefix import Usage
from warmprefix.toolkit import ReplyUsage, WireFormat, fingerprint
from warmprefix_cli.logs import exchanges


class Bare(WireFormat):
    name = "bare"
    system_fields = ("preamble",)
    text_fields = ("words",)
    marker_fields = ("stop_here",)

    def read_usage(self, events):
        return ReplyUsage(Usage())


def test_a_marker_that_is_an_item_marks_the_segment_before_it():
    api = Bare("one")
    first, second, marker = {"words": "a"}, {"words": "b"}, {"stop_here": {}}
    plain = {"preamble": [first, second], "messages": [first]}
    marked = {"preamble": [first, marker, second], "messages": [first, marker]}
    assert fingerprint(api.segments(marked)) == fingerprint(api.segments(plain))
    assert api.cache_use(marked, api.segments(marked)).markers == {2: 300, 4: 300}


def test_a_system_prompt_is_rewritten_under_the_formats_own_names():
    api = Bare("one")
    system, _ = api.split({"preamble": "a", "messages": []})
    [message] = api.system_messages(system)
    assert api.parts(message) == [{"words": "a"}]

    longer = api.with_parts(message, [*api.parts(message), api.text_part("b")])
    assert api.with_system_messages(system, [longer]).fields == {"preamble": [{"words": "a"}, {"words": "b"}]}


def test_a_body_that_trips_another_format_is_still_recognised(monkeypatch):
    class Claims(Bare):
        @classmethod
        def likeness(cls, body, response):
            return 10

    formats = (*exchanges.installed_formats(), Claims)
    monkeypatch.setattr(exchanges, "installed_formats", lambda: formats)
    without_roles = {"model": "one", "messages": [{"by": "person", "words": "a"}]}
    assert exchanges._api_and_model("", without_roles, None) == ("bare", "")
