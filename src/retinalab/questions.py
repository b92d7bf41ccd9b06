"""Questions for the user, where the data leave open something that would change a result."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from retinalab.errors import InputError
from retinalab.shell import command_line


@dataclass(frozen=True)
class Answer:
    """A setting as users type it, such as `data.columns.patient=MRN`, and the case in which it is right."""

    setting: str
    case: str


@dataclass(frozen=True)
class Question:
    """What is unclear, and the possible answers with the likeliest first."""

    text: str
    answers: Sequence[Answer]


class Unclear(InputError):
    """The work cannot start until the user has answered some questions.

    Args:
        questions: All that is unclear, so that one new command can settle it.
        problem: A fault that was found too, and that no setting answers.
    """

    def __init__(self, questions: Sequence[Question], problem: str = "") -> None:
        super().__init__(questions, problem)
        self.questions, self.problem = questions, problem

    @property
    def settings(self) -> list[str]:
        """The likeliest answer to each question."""
        return [question.answers[0].setting for question in self.questions]

    def __str__(self) -> str:
        return self.with_ending(f"If the first answers are right, add: {command_line(self.settings)}")

    def with_ending(self, ending: str) -> str:
        """Return the numbered questions with their answers, and then `ending`."""
        count = "one thing" if len(self.questions) == 1 else f"{len(self.questions)} things"
        parts = [f"The data leave {count} unclear, and a wrong guess would change the results."]
        for number, question in enumerate(self.questions, 1):
            answers = (f"     {command_line([answer.setting])}  {answer.case}" for answer in question.answers)
            parts.append("\n".join([f"{number}. {question.text}", *answers]))
        return "\n\n".join([*parts, *[f"Also: {self.problem}"] * bool(self.problem), ending])


def quoted(text: str) -> str:
    """Return a name as it is written inside a list or mapping setting: in double quotes if it needs them."""
    if text and text != "null" and not set(text) & set(",:[]{}'\"\\") and text == text.strip():
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def as_list(names: Iterable[str]) -> str:
    """Return names as the value of a list setting."""
    return f"[{','.join(map(quoted, names))}]"
