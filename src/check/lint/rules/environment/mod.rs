mod env_conflict;
mod host_config_ini;
mod ignored_env;
mod reserved_env;
mod secret_in_file;

use super::Rule;

pub static RULES: &[&Rule] =
    &[&reserved_env::RULE, &env_conflict::RULE, &ignored_env::RULE, &secret_in_file::RULE, &host_config_ini::RULE];
