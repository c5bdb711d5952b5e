//! Small helpers that know nothing of llama.cpp or of fleets.

pub mod address;
pub mod files;
pub mod machine;
pub mod process;
pub mod secret;
pub mod text;
pub mod tls;
pub mod units;

pub use self::machine::{expand_home, machine_name, own_home, unix_time};
pub use self::text::{SavedAs, closest, count, line_ending, printable, suggest};
pub use self::units::{
    GIB, MIB, Mib, as_mib, as_number, parse_size, show_mib, show_size, show_speed, speed_decimals, to_mib,
};
