"""Checks of requests that fail: plain errors, overflows and refused cache features."""

from warmprefix import Adapter, Conversation
from warmprefix.toolkit import CacheFallback, reset_memory

from .._emulator import Emulator
from . import stand_in
from .base import ContractBase, model_calls, needs, skip
from .bodies import has_field

_OTHER_ERROR = "Your credit is used up."
_SPARE_TOKENS = 1000


class ErrorChecks(ContractBase):
    def test_an_error_reaches_the_caller(self, emulator: Emulator) -> None:
        """An error that is not about caching is raised, and changes nothing."""
        chat = self._chat(emulator)
        chat.send("Hello")
        before = chat.preview("Again")
        emulator.fail(400, _OTHER_ERROR, times=100)
        error = _error_of(chat, "Again")
        assert error, "The provider answered with an error, and call hid it."
        assert chat.preview("Again") == before, "An error that is not about caching changed the next request."

        adapter = self._adapter(emulator)
        assert not adapter.recover(error), f"recover took {_OTHER_ERROR!r} for the refusal of a feature."
        assert not adapter.overflow(error), f"overflow took {_OTHER_ERROR!r} for a full window."

    @needs("reports_overflow")
    def test_an_overflow_is_recognised(self, emulator: Emulator) -> None:
        """`overflow` knows the server's error for a prompt that is too long, and the conversation loses nothing."""
        chat = self._uncached_chat(emulator)
        chat.send("Hello")
        before = chat.preview("Again")
        window = model_calls(emulator)[-1].input_tokens + _SPARE_TOKENS
        emulator.context_window = window

        error = _error_of(chat, "Far too long. " * window)
        assert error, "The prompt did not fit the window, and no error was raised."
        overflow = self._adapter(emulator).overflow(error)
        assert overflow, f"overflow does not know {error!r}. Keep the server's status and words in the error."
        assert (overflow.limit or 0) <= window, f"overflow gave a limit of {overflow.limit}, in a window of {window}."

        emulator.context_window = None
        assert chat.preview("Again") == before, "An overflow changed the next request."
        chat.send("Again")

    @needs("drops_refused_features")
    def test_a_refused_feature_is_dropped(self, emulator: Emulator) -> None:
        """The request is sent once more without the field, and later ones go without it."""
        for field in self._refusable_fields(emulator):
            reset_memory()
            chat = self._chat(emulator)
            earlier = len(emulator.exchanges)
            self.refuse(emulator, field)
            error = _error_of(chat, "Hello")
            assert not error, (
                f"A refusal of {field!r} failed the request with {error!r}. recover must name the feature, and encode "
                "must leave out those in the hint's `refused`. If your server has other words, override `refuse`."
            )
            tries = [has_field(stand_in.body_of(exchange), field) for exchange in emulator.exchanges[earlier:]]
            assert tries == [True, False], f"A refusal of {field!r} needs one retry without it. Tries with it: {tries}."

            fallbacks = [event for event in chat.events if isinstance(event, CacheFallback)]
            assert fallbacks, f"call dropped {field!r} by itself, so no event says so. Let recover do that."
            if fallbacks[0].is_lasting:
                assert not has_field(chat.preview("Again"), field), f"The refusal of {field!r} was forgotten."

    @needs("drops_refused_features")
    def test_a_refusal_counts_only_if_the_retry_works(self, emulator: Emulator) -> None:
        """An error that outlasts the field was about something else."""
        for field in self._refusable_fields(emulator):
            chat = self._chat(emulator)
            before = chat.preview("Hello")
            self.refuse(emulator, field)
            self.refuse(emulator, field)
            assert _error_of(chat, "Hello"), f"A request that was refused for {field!r} was retried more than once."
            assert chat.preview("Hello") == before, (
                f"A refusal of {field!r} was remembered, though the retry failed. Go by the hint's `refused` alone."
            )

    def _refusable_fields(self, emulator: Emulator) -> list[str]:
        fields = self._cache_fields(emulator)
        if not fields:
            skip("encode places no cache fields")
        adapter = self._adapter(emulator)
        if type(adapter).recover is Adapter.recover and adapter.wire_format is None:
            skip("the adapter has neither recover nor a wire format")
        return fields


def _error_of(chat: Conversation, text: str) -> Exception | None:
    try:
        chat.send(text)
    except Exception as error:
        return error
    return None
