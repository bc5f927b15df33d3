import io
import threading
from concurrent.futures import ThreadPoolExecutor

import nbformat
import pytest
from nbclient import NotebookClient

from matmul_lab.display import progress
from matmul_lab.display.progress import Progress

ERASE = "\r\033[K"
GIVE_UP = 60  # seconds


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Condition()

    def isatty(self):
        return True

    def write(self, text):
        with self.written:
            self.written.notify_all()
            return super().write(text)

    def comes_to_show(self, text):
        with self.written:
            return self.written.wait_for(lambda: text in self.getvalue(), GIVE_UP)


@pytest.fixture
def terminal(monkeypatch):
    """Makes stderr a terminal. Call it in the test, since pytest resets stderr after fixtures."""
    monkeypatch.setattr(progress, "_INTERVAL", 0.002)
    monkeypatch.setenv("COLUMNS", "100")

    def attach(patience=0.0):
        monkeypatch.setattr(progress, "_PATIENCE", patience)
        monkeypatch.setattr("sys.stderr", screen := Terminal())
        return screen

    return attach


def test_it_appears_with_no_update_and_is_erased(terminal):
    screen = terminal()
    with Progress("Compiling"):
        assert screen.comes_to_show("\rCompiling (")
    assert screen.getvalue().endswith(ERASE)


def test_nested_work_shares_one_line(terminal):
    screen = terminal()
    with Progress("Checking") as outer, Progress("Trying"), Progress("Simulating tiled") as inner:
        inner.update(0.1)
        assert screen.comes_to_show("\rChecking: Simulating tiled [##                  ] 10%")
        outer.update(0.5)
        assert screen.comes_to_show("] 50%")
    assert "\n" not in screen.getvalue() and screen.getvalue().count(ERASE) == 1


def test_threads_share_it_too(terminal):
    screen = terminal()

    def work(_):
        with Progress("Compiling"):
            return screen.comes_to_show("\rSweeping: Compiling (")

    with Progress("Sweeping"), ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(200)))
    assert screen.getvalue().endswith(ERASE) and screen.getvalue().count(ERASE) == 1


def test_an_interrupt_erases_it(terminal):
    screen = terminal()
    with pytest.raises(KeyboardInterrupt), Progress("Simulating"):
        assert screen.comes_to_show("Simulating")
        raise KeyboardInterrupt
    assert screen.getvalue().endswith(ERASE)


def test_short_work_shows_nothing(terminal):
    screen = terminal(patience=GIVE_UP)
    for _ in range(10_000):
        with Progress("Simulating") as bar:
            bar.update(1)
    assert screen.getvalue() == ""


SETUP = """
import threading
from matmul_lab.display import progress

progress._PATIENCE, progress._INTERVAL = 0, 0.2  # so that one thread serves several cells
drawn, plain = threading.Event(), progress._Cell.draw
progress._Cell.draw = lambda *args: (plain(*args), drawn.set())

def work(label):
    with progress.Progress(label):
        drawn.clear()
        drawn.wait(60)
"""


def test_in_a_notebook_it_is_in_its_own_cell_and_starts_and_ends_empty():
    shown = {}

    class Client(NotebookClient):
        def process_message(self, message, cell, index):  # only those that answer this cell
            if "display_data" in message["msg_type"]:
                shown.setdefault(index, []).append(message["content"]["data"])
            return super().process_message(message, cell, index)

    cells = [nbformat.v4.new_code_cell(code) for code in (SETUP, "work('One')", "work('Two')")]
    Client(nbformat.v4.new_notebook(cells=cells)).execute()
    assert list(shown) == [1, 2]
    for (first, *bars, last), label in zip(shown.values(), ("One", "Two"), strict=True):
        assert first == last == {}
        assert bars and all(label in bar["text/html"] for bar in bars)
