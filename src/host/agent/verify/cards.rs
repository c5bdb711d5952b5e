//! A server's memory must be on its own cards, and within its budget.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use crate::deploy::Share;
use crate::host::probe::gpus::LiveGpu;

/// `logged` is what the server said of each of its cards, by position.
pub fn check_addresses(own: &[usize], gpus: &[LiveGpu], logged: &BTreeMap<usize, String>) -> Result<()> {
    for (position, address) in logged {
        let used = gpus.iter().position(|gpu| gpu.address.as_ref() == Some(address));
        if let Some((used, meant)) = used.zip(own.get(*position)).filter(|(used, meant)| used != *meant) {
            bail!("it loaded onto card {used}, and not card {meant}");
        }
    }
    Ok(())
}

/// `used` is what the driver reports for the server on each of the host's cards.
pub fn check_cards(own: &[usize], shares: &BTreeMap<usize, Share>, used: &[Option<u64>]) -> Result<Option<String>> {
    if used.iter().all(Option::is_none) {
        return Ok(Some("its cards were not checked, since the driver cannot tell processes apart here".into()));
    }
    if let Some(card) = (0..used.len()).find(|card| used[*card].is_some() && !own.contains(card)) {
        bail!("it holds memory on card {card}, which is not one of its own");
    }
    let mut warning = None;
    for (&card, share) in shares {
        let Some(mib) = used.get(card).copied().flatten() else { bail!("it holds no memory on card {card}") };
        if mib > share.budget_mib {
            warning = Some(format!(
                "it holds {mib} MiB on card {card}, over its budget of {}; run `fleet lock --measure`",
                share.budget_mib
            ));
        }
    }
    Ok(warning)
}

/// `logged` is by each card's position among `own`. It needs no driver that can tell processes apart.
pub fn check_buffers(own: &[usize], shares: &BTreeMap<usize, Share>, logged: &BTreeMap<usize, u64>) -> Option<String> {
    logged.iter().find_map(|(position, mib)| {
        let card = own.get(*position)?;
        let allowed = shares.get(card).map(|share| share.budget_mib.saturating_sub(share.overhead_mib))?;
        let text = format!("it logs {mib} MiB of buffers on card {card}, and its budget allows for {allowed}");
        (*mib > allowed).then(|| format!("{text}; run `fleet lock --probe`"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_must_be_on_the_intended_cards_and_no_others() {
        let shares = BTreeMap::from([(1, Share { peak_mib: 900, budget_mib: 1000, overhead_mib: 300 })]);
        let check = |used: [Option<u64>; 2]| check_cards(&[1], &shares, &used).map_err(|error| error.to_string());
        assert_eq!(check([None, Some(950)]), Ok(None));
        assert!(check([Some(300), Some(950)]).unwrap_err().contains("card 0"));
        assert!(check([None, Some(1200)]).unwrap().unwrap().contains("over its budget"));
        assert!(check([None, None]).unwrap().unwrap().contains("not checked"));
        assert_eq!(check_buffers(&[1], &shares, &[(0, 700)].into()), None);
        assert!(check_buffers(&[1], &shares, &[(0, 701)].into()).unwrap().contains("701 MiB of buffers on card 1"));
    }
}
