//! A server's memory must be on its own cards.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use crate::deploy::Share;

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_must_be_on_the_intended_cards_and_no_others() {
        let shares = BTreeMap::from([(1, Share { peak_mib: 900, budget_mib: 1000 })]);
        let check = |used: [Option<u64>; 2]| check_cards(&[1], &shares, &used).map_err(|error| error.to_string());
        assert_eq!(check([None, Some(950)]), Ok(None));
        assert!(check([Some(300), Some(950)]).unwrap_err().contains("card 0"));
        assert!(check([None, Some(1200)]).unwrap().unwrap().contains("over its budget"));
        assert!(check([None, None]).unwrap().unwrap().contains("not checked"));
    }
}
