//! A local proxy that counts its connections. It relays SOCKS5 to this machine, and closes any other connection.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct MockProxy {
    address: SocketAddr,
    count: Arc<AtomicUsize>,
}

impl MockProxy {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), count: Arc::default() };
        let count = proxy.count.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                count.fetch_add(1, Ordering::SeqCst);
                std::thread::spawn(move || relay(&client));
            }
        });
        proxy
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}", self.address)
    }

    /// The connections since the last call.
    pub fn take_count(&self) -> usize {
        self.count.swap(0, Ordering::SeqCst)
    }
}

fn relay(mut client: &TcpStream) -> io::Result<()> {
    let (mut greeting, mut request) = ([0; 3], [0; 10]);
    client.read_exact(&mut greeting)?;
    if greeting[0] != 5 {
        return Ok(());
    }
    client.write_all(&[5, 0])?;
    client.read_exact(&mut request)?;
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, u16::from_be_bytes([request[8], request[9]])))?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    std::thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &*client, &mut &server));
        io::copy(&mut &server, &mut &*client)?;
        client.shutdown(Shutdown::Write)
    })
}
