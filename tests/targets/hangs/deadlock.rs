// Two threads take two mutexes in opposite orders. Rust's mutexes record no holder, and a third thread
// could still release one, so nothing can be proved.
use std::sync::{Barrier, Mutex};

fn main() {
    let (first, second, both_held) = (Mutex::new(()), Mutex::new(()), Barrier::new(2));
    std::thread::spawn(|| std::thread::sleep(std::time::Duration::from_secs(3600)));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let _held = second.lock();
            both_held.wait();
            let _wanted = first.lock();
        });
        let _held = first.lock();
        both_held.wait();
        println!("ready");
        let _wanted = second.lock();
    });
}
