// Waits in a closure, and in the user's trait for a type of the library's.
use std::{thread, time::Duration};

trait Prüfung {
    fn audit(&self);
}

impl<T> Prüfung for Vec<T> {
    fn audit(&self) {
        thread::sleep(Duration::from_secs(60));
    }
}

fn größe() {
    thread::spawn(|| thread::sleep(Duration::from_secs(60)));
}

fn main() {
    größe();
    println!("ready");
    vec![1].audit();
}
