"""What the server remembers of one open page."""

from dataclasses import dataclass, field

from retinalab.app.uploads import Upload

Uploads = dict[str, Upload]  # one eye's files, by the name of their role


class Superseded(Exception):
    """The page has asked for something else, so the work in progress is of no use."""


@dataclass
class Session:
    """One page's eyes, and which of its requests is the latest.

    Attributes:
        attempt: The browser's number for the drop or the press of a button that all this answers; see page.js.
        closed: The last attempt that made or forgot a result by a button. An upload that began before it is late.
        eyes: The eyes to show.
        side: Whether they are `left` or `right`, or empty if that is to be told from the disc.
        staged: A widefield eye's files, until the user says that they belong together.
        problem: Why the last upload failed, if it did.
        turn: Counts the page's requests.
    """

    attempt: int = 0
    closed: int = 0
    eyes: list[Uploads] = field(default_factory=list)
    side: str = ""
    staged: Uploads = field(default_factory=dict)
    problem: str = ""
    turn: int = 0

    def restart(self, attempt: int) -> None:
        """Forget everything, and stop any work on it."""
        self.interrupt()
        self.attempt = max(attempt, self.attempt)  # the two boxes of a pair may finish in either order
        self.eyes, self.side, self.staged, self.problem = [], "", {}, ""

    def interrupt(self) -> None:
        """Stop any work for the earlier requests."""
        self.turn += 1

    def check(self, turn: int) -> None:
        """Raise `Superseded` if there has been a request since this turn."""
        if turn != self.turn:
            raise Superseded
