//! What requests tell the scheduler, and what it tells them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Instant;

use tokio::sync::Notify;

use crate::deploy::Tenant;

#[derive(Default)]
pub struct Seats {
    /// By process.
    seats: RefCell<BTreeMap<String, Rc<Seat>>>,
    /// Has the scheduler decide again.
    pub wake: Rc<Notify>,
    pub ruling: RefCell<Ruling>,
}

/// The part of the last decision that requests and the agent go by.
#[derive(Default, PartialEq)]
pub struct Ruling {
    pub closed: BTreeSet<String>,
    pub refused: BTreeMap<String, String>,
    pub granted: Option<Tenant>,
}

/// The requests for one on-demand server. Probes are not among them.
#[derive(Default)]
pub struct Seat {
    pub requests: Cell<usize>,
    pub last_used: Cell<Option<Instant>>,
    /// When each began to wait, oldest first.
    pub waiters: RefCell<Vec<Instant>>,
}

/// A request's place with a server, for as long as this lives.
pub struct SeatHold {
    pub process: String,
    seat: Rc<Seat>,
    waiting_since: Option<Instant>,
    wake: Rc<Notify>,
}

impl Seats {
    pub fn of(&self, process: &str) -> Rc<Seat> {
        self.seats.borrow_mut().entry(process.into()).or_default().clone()
    }

    pub fn wait_for(&self, process: &str) -> SeatHold {
        let (seat, now) = (self.of(process), Instant::now());
        seat.waiters.borrow_mut().push(now);
        self.wake.notify_one();
        SeatHold { process: process.into(), seat, waiting_since: Some(now), wake: self.wake.clone() }
    }

    pub fn keep_loaded(&self, process: &str) -> SeatHold {
        let seat = self.of(process);
        seat.requests.update(|count| count + 1);
        SeatHold { process: process.into(), seat, waiting_since: None, wake: self.wake.clone() }
    }

    pub fn wishes(&self) -> BTreeMap<String, [usize; 2]> {
        let wishes = |seat: &Seat| [seat.requests.get(), seat.waiters.borrow().len()];
        self.seats.borrow().iter().map(|(process, seat)| (process.clone(), wishes(seat))).collect()
    }
}

impl Drop for SeatHold {
    fn drop(&mut self) {
        let mut waiters = self.seat.waiters.borrow_mut();
        if let Some(place) = waiters.iter().position(|since| Some(*since) == self.waiting_since) {
            waiters.remove(place);
        } else {
            self.seat.requests.update(|count| count - 1);
            self.seat.last_used.set(Some(Instant::now()));
        }
        self.wake.notify_one();
    }
}
