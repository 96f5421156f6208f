//! Two threads go through outer, middle and inner. One spins there and one blocks.
use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static SINK: AtomicUsize = AtomicUsize::new(0);

#[inline(never)]
fn spin() {
    println!("ready");
    while SINK.fetch_add(2, Relaxed) != 1 {}
}

#[inline(never)]
fn block() {
    while std::io::stdin().read(&mut [0]).is_ok() {}
}

#[inline(never)]
fn inner(spins: bool) {
    if spins {
        spin()
    } else {
        block()
    }
    SINK.fetch_add(4, Relaxed);
}

#[inline(never)]
fn middle(spins: bool) {
    inner(spins);
    SINK.fetch_add(6, Relaxed);
}

#[inline(never)]
fn outer(spins: bool) {
    middle(spins);
    SINK.fetch_add(8, Relaxed);
}

fn main() {
    std::thread::spawn(|| outer(true));
    outer(false);
}
