//! What an injected pod looks like inside. The injector writes it, and the sidecar and the plugin rely on it.
//!
//! Running pods keep what an earlier injector wrote, so none of these can change.

/// The name of the sidecar's container.
pub const CONTAINER: &str = "snowlease";

/// Mounted in every container.
pub const SOCKET_FOLDER: &str = "/run/snowlease";
pub const HTTP_SOCKET: &str = "http.sock";
pub const REDIS_SOCKET: &str = "redis.sock";
/// Holds the checkpoint.
pub const STATE_FOLDER: &str = "/var/lib/snowlease";
/// Holds a folder for each Secret that the pod's annotation names.
pub const SECRETS_FOLDER: &str = "/etc/snowlease/stores";

/// Set in the application's containers, to the path of the HTTP socket. The other variables are the sidecar's.
pub const SOCKET_VARIABLE: &str = "SNOWLEASE_SOCKET";
pub const POOL_VARIABLE: &str = "SNOWLEASE_POOL";
pub const POD_UID_VARIABLE: &str = "SNOWLEASE_POD_UID";
pub const POD_NAME_VARIABLE: &str = "SNOWLEASE_POD_NAME";
/// The keys of the sequences to hold values of before the application starts, separated by commas.
pub const PREFETCH_VARIABLE: &str = "SNOWLEASE_PREFETCH";
pub const LOG_VARIABLE: &str = "SNOWLEASE_LOG";
pub const HTTP_PORT_VARIABLE: &str = "SNOWLEASE_HTTP_PORT";
pub const REDIS_PORT_VARIABLE: &str = "SNOWLEASE_REDIS_PORT";
pub const METRICS_PORT_VARIABLE: &str = "SNOWLEASE_METRICS_PORT";
