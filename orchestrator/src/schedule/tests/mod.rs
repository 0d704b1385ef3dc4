mod nights;
mod steps;

const MINUTE: std::time::Duration = std::time::Duration::from_secs(60);
