"""warmprefix, with the autopilot or with no plugin."""

from warmprefix import Conversation, Layer
from warmprefix.toolkit import reset_memory
from warmprefix_autopilot import Autopilot
from warmprefix_gemini import close_caches
from warmprefix_testing import Emulator, Turn


class Warmprefix:
    def __init__(self, emulator: Emulator):
        self.emulator = emulator

    def __call__(self, action, **arguments):
        getattr(self, action)(**arguments)

    def start(self, provider, model, world, method, limit):
        reset_memory()
        self.recalls = method == "recall"
        self.answered = []
        self.chat = Conversation(
            f"{provider}:{model}",
            layers=[Layer(id="instructions", render=world["instructions"]), Layer(id="rules", render=world["rules"])],
            tools=world["tools"],
            client=self.emulator.client(provider),
            plugins=[] if method == "endless" else [Autopilot(compact=limit or True, recall=self.recalls)],
        )

    def step(self, results, texts, **_):
        calls = self.chat.pending_calls
        self.answered.append(calls)
        answers = [self.answer(call, text) for call, text in zip(calls, results, strict=True)]
        self.chat.send(answers + texts)

    def answer(self, call, text):
        return self.chat.run_tool(call) if call.name == "recall" else call.result(text)

    def recall_of(self, step):
        return Turn(tool_calls=[("recall", {"id": self.answered[step][0].wire_id})])

    def stop(self):
        self.chat.close()
        close_caches()
