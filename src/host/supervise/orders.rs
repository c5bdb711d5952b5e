//! Takes the gateway's and the agent's orders. An order only moves the standing, which the supervisor then acts on.

use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::LOST_FILE_POLL;
use crate::config::CardOrder;
use crate::deploy::{LoadStage, Order, Standing};
use crate::host::socket;

const FIRST_LINE_TIMEOUT: Duration = Duration::from_secs(2);

/// Each is answered once the slots are restored.
pub type RestoreOrders = mpsc::Receiver<oneshot::Sender<()>>;
type Orders = Lines<BufReader<OwnedReadHalf>>;

#[derive(Clone)]
pub struct OrderDesk {
    standing: watch::Sender<Standing>,
    restores: mpsc::Sender<oneshot::Sender<()>>,
    card_order: CardOrder,
}

impl OrderDesk {
    pub fn new(standing: &watch::Sender<Standing>, card_order: CardOrder) -> (OrderDesk, RestoreOrders) {
        let (restores, ordered) = mpsc::channel(1);
        (OrderDesk { standing: standing.clone(), restores, card_order }, ordered)
    }

    pub fn open(self, run_dir: &Path) -> io::Result<()> {
        let folder = run_dir.join(Order::FOLDER);
        let mut listener = socket::listen(&folder, Order::SOCKET)?;
        tokio::spawn(async move {
            let mut steering = None;
            loop {
                match timeout(LOST_FILE_POLL, listener.accept()).await {
                    Ok(Ok((stream, _))) => self.receive(stream, &mut steering).await,
                    Ok(Err(_)) => tokio::time::sleep(FIRST_LINE_TIMEOUT).await,
                    Err(_) if folder.join(Order::SOCKET).exists() => {}
                    Err(_) => listener = socket::listen(&folder, Order::SOCKET).unwrap_or(listener),
                }
            }
        });
        Ok(())
    }

    /// No order of a gateway that has been replaced is taken after its successor has been told the standing.
    async fn receive(&self, stream: UnixStream, steering: &mut Option<JoinHandle<io::Result<()>>>) {
        let (reader, writer) = stream.into_split();
        let mut orders = BufReader::new(reader).lines();
        match timeout(FIRST_LINE_TIMEOUT, next(&mut orders)).await {
            Ok(Ok(Order::Steer)) => steering
                .replace(tokio::spawn(self.clone().be_steered(orders, writer)))
                .iter()
                .for_each(JoinHandle::abort),
            Ok(Ok(order)) => drop(tokio::spawn(self.clone().answer(order, writer))),
            _ => {}
        }
    }

    async fn be_steered(self, mut orders: Orders, mut writer: OwnedWriteHalf) -> io::Result<()> {
        let (mut changes, mut orders_taken) = (self.standing.subscribe(), 0);
        loop {
            let standing = Standing { orders_taken, ..changes.borrow_and_update().clone() };
            write_line(&mut writer, serde_json::to_vec(&standing)?).await?;
            tokio::select! {
                _ = changes.changed() => {}
                order = next(&mut orders) => {
                    self.take(order?).await;
                    orders_taken += 1;
                }
            }
        }
    }

    async fn answer(self, order: Order, mut writer: OwnedWriteHalf) -> io::Result<()> {
        self.take(order).await;
        let line = match order {
            // In a process of its own, since the driver's library would stay in our memory.
            Order::Look => {
                let by_address = (self.card_order == CardOrder::ByAddress).then_some("by-address");
                tokio::process::Command::new("/proc/self/exe").arg("card-use").args(by_address).output().await?.stdout
            }
            _ => serde_json::to_vec(&*self.standing.borrow())?,
        };
        write_line(&mut writer, line).await
    }

    async fn take(&self, order: Order) {
        let stage = || self.standing.borrow().stage;
        match order {
            Order::Load => {
                let _ = self.standing.subscribe().wait_for(|now| now.stage != LoadStage::Unloading).await;
                if stage() == LoadStage::Unloaded {
                    self.standing.send_modify(|now| (now.stage, now.failure) = (LoadStage::Loading, None));
                }
            }
            Order::Unload(reason) if stage() == LoadStage::Loaded => {
                self.standing.send_modify(|now| (now.stage, now.unload_reason) = (LoadStage::Unloading, reason))
            }
            Order::Restore if stage() == LoadStage::Loaded => {
                let (done, until_done) = oneshot::channel();
                let _ = self.restores.send(done).await;
                let mut changes = self.standing.subscribe();
                tokio::select! {
                    _ = until_done => {}
                    _ = changes.wait_for(|now| now.stage != LoadStage::Loaded) => {}
                }
            }
            _ => {}
        }
    }
}

async fn next(orders: &mut Orders) -> io::Result<Order> {
    Ok(serde_json::from_str(&orders.next_line().await?.unwrap_or_default())?)
}

async fn write_line(writer: &mut OwnedWriteHalf, mut line: Vec<u8>) -> io::Result<()> {
    line.push(b'\n');
    writer.write_all(&line).await
}
