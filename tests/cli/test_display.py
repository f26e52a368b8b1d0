from edgemeter.cli.display import shown_progress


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
        *(f"Scoring [/red] ({done}/1000)" for done in (0, 250, 500, 750)),
        "Warning: [bold]odd[/bold] name",
    ]


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    out, err = show_a_long_step(capsys)
    assert out == ""
    assert all(text in err for text in ("Scoring [/red]", "100%", "[bold]odd[/bold]"))
