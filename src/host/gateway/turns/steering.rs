//! The scheduler's connection to one supervisor.

use std::cell::RefCell;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::{Notify, mpsc};
use tokio::task::{JoinHandle, spawn_local};

use crate::deploy::{LoadStage, Order, Standing};
use crate::host::socket;

const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

pub struct Steering {
    standing: Rc<RefCell<Option<Standing>>>,
    orders: mpsc::UnboundedSender<Order>,
    task: JoinHandle<()>,
}

impl Steering {
    pub fn begin(run_dir: PathBuf, wake: Rc<Notify>) -> Steering {
        // Until it has answered it may hold its memory, and there is nothing to tell it.
        let standing = Rc::new(RefCell::new(Some(Standing { stage: LoadStage::Unloading, ..Standing::default() })));
        let ((orders, mut given), known) = (mpsc::unbounded_channel(), standing.clone());
        let task = spawn_local(async move {
            loop {
                let _ = follow(&run_dir, &known, &mut given, &wake).await;
                if known.take().is_some() {
                    wake.notify_one();
                }
                while given.try_recv().is_ok() {}
                tokio::time::sleep(RECONNECT_PAUSE).await;
            }
        });
        Steering { standing, orders, task }
    }

    pub fn standing(&self) -> Option<Standing> {
        self.standing.borrow().clone()
    }

    pub fn give(&self, order: Order) {
        if let Some(standing) = self.standing.borrow_mut().as_mut() {
            standing.stage = if order == Order::Load { LoadStage::Loading } else { LoadStage::Unloading };
            standing.orders_taken += 1;
            let _ = self.orders.send(order);
        }
    }
}

impl Drop for Steering {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub async fn open(run_dir: &Path, order: Order) -> io::Result<UnixStream> {
    let mut stream = socket::connect_at_once(&run_dir.join(Order::FOLDER), Order::SOCKET).await?;
    stream.write_all(&order.as_line()).await?;
    Ok(stream)
}

async fn follow(
    run_dir: &Path,
    known: &RefCell<Option<Standing>>,
    given: &mut mpsc::UnboundedReceiver<Order>,
    wake: &Notify,
) -> io::Result<()> {
    let (reader, mut writer) = open(run_dir, Order::Steer).await?.into_split();
    let mut lines = BufReader::new(reader).lines();
    loop {
        tokio::select! {
            Some(order) = given.recv() => writer.write_all(&order.as_line()).await?,
            line = lines.next_line() => {
                let told: Standing = serde_json::from_str(&line?.unwrap_or_default())?;
                if known.borrow().as_ref().is_none_or(|known| known.orders_taken == told.orders_taken) {
                    known.replace(Some(told));
                    wake.notify_one();
                }
            }
        }
    }
}
