from edgemeter.cli.display import counted, shown_progress


def show_a_long_step(capsys):
    with shown_progress() as progress:
        progress.step("Connecting")
        for done in range(1000):
            progress.step("Scoring [/red]", done, 1000)
        progress.warn("[bold]odd[/bold] name")
    return capsys.readouterr()


def test_a_log_gets_a_few_plain_lines(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    out, err = show_a_long_step(capsys)
    assert out == ""
    assert err.splitlines() == [
        "Connecting",
        *(f"Scoring [/red] ({done}/1000 frames)" for done in (0, 250, 500, 750)),
        "Warning: [bold]odd[/bold] name",
    ]


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    out, err = show_a_long_step(capsys)
    assert out == ""
    assert all(text in err for text in ("Scoring [/red]", "/1000 frames", "[bold]odd[/bold]"))


def test_the_time_left_follows_the_pace_so_far():
    assert counted("Timing on tx1", 10, 40, seconds=5) == "10/40 turns, 15 s left"
    assert counted("Training", 300, 900, seconds=60, since=200) == "300/900 steps, 6 min left"
