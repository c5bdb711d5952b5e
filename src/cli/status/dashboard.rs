//! `status --watch`: the same report, redrawn in place.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::{Result, ensure};
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::{cursor, execute, queue, terminal};
use tokio::sync::mpsc;

use super::text;
use crate::base::machine::{rfc3339, unix_time};
use crate::cli::output;
use crate::cli::output::{DIM, paint};
use crate::host::supervise::Stop;
use crate::ops::status::{StatusReport, StatusWatcher};

const REFRESH: Duration = Duration::from_secs(1);

pub async fn run(watcher: &mut StatusWatcher) -> Result<()> {
    ensure!(
        std::io::stdout().is_terminal(),
        "`--watch` needs a terminal; for a program, poll `fleet status --format json`"
    );
    let (mut stop, mut screen) = (Stop::listen()?, Screen::enter()?);
    let (sender, mut events) = mpsc::unbounded_channel();
    std::thread::spawn(move || while event::read().is_ok_and(|event| sender.send(event).is_ok()) {});

    let mut pause = Duration::ZERO;
    loop {
        let watcher = &mut *watcher;
        let mut next = std::pin::pin!(async move {
            tokio::time::sleep(pause).await;
            watcher.report().await
        });
        // Keys are answered while a slow host is being waited for.
        let report = loop {
            screen.draw()?;
            tokio::select! {
                report = &mut next => break report,
                () = stop.requested() => return Ok(()),
                event = events.recv() => if !event.is_some_and(|event| screen.take(&event)) {
                    return Ok(());
                },
            }
        };
        (screen.report, pause) = (Some((report, unix_time())), REFRESH);
    }
}

struct Screen {
    report: Option<(StatusReport, u64)>,
    first_line: usize,
}

impl Screen {
    fn enter() -> Result<Screen> {
        terminal::enable_raw_mode()?;
        execute!(std::io::stdout(), terminal::EnterAlternateScreen, terminal::DisableLineWrap, cursor::Hide)?;
        Ok(Screen { report: None, first_line: 0 })
    }

    /// Returns whether to go on.
    fn take(&mut self, event: &Event) -> bool {
        let Event::Key(key) = event else { return true };
        match key.code {
            KeyCode::Char('q') | KeyCode::Esc => return false,
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
            KeyCode::Down | KeyCode::Char('j') => self.first_line += 1,
            KeyCode::Up | KeyCode::Char('k') => self.first_line = self.first_line.saturating_sub(1),
            _ => {}
        }
        true
    }

    fn draw(&mut self) -> Result<()> {
        let (width, height) = terminal::size()?;
        let (body, time) = match &self.report {
            Some((report, time)) => {
                (text::render(report, width.into()), format!("{} UTC   ", output::utc(&rfc3339(*time))))
            }
            None => ("Asking the hosts...".into(), String::new()),
        };
        let room = usize::from(height.saturating_sub(2));
        let hidden = body.lines().count().saturating_sub(room);
        self.first_line = self.first_line.min(hidden);
        let title =
            paint(DIM, format_args!("fleet status   {time}q quits{}", if hidden > 0 { ", arrows scroll" } else { "" }));

        let mut frame = Vec::new();
        for (row, line) in
            (0..).zip([title.as_str(), ""].into_iter().chain(body.lines().skip(self.first_line).take(room)))
        {
            let is_plain = anstream::AutoStream::choice(&std::io::stdout()) == anstream::ColorChoice::Never;
            queue!(frame, cursor::MoveTo(0, row), terminal::Clear(terminal::ClearType::FromCursorDown))?;
            if is_plain { write!(frame, "{}", anstream::adapter::strip_str(line)) } else { write!(frame, "{line}") }?;
        }
        // One write, so that the screen does not flicker.
        let mut stdout = std::io::stdout().lock();
        Ok(stdout.write_all(&frame).and_then(|()| stdout.flush())?)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // If these fail, the terminal has gone.
        let _ = execute!(std::io::stdout(), cursor::Show, terminal::EnableLineWrap, terminal::LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}
