//! Numbers of bytes, for people.

/// As disks and downloads are counted: `13.50 GB`.
pub fn decimal(bytes: u64) -> String {
    humansize::format_size(bytes, humansize::DECIMAL)
}

/// As a card's memory is counted: `78 GiB`.
pub fn binary(bytes: u64) -> String {
    humansize::format_size(bytes, humansize::BINARY)
}
