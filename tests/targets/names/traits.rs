// Rust functions, marked as in mark.h.
extern "C" {
    static __ehdr_start: u8;
}

macro_rules! mark {
    ($label:expr) => {{
        let address: usize;
        unsafe {
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("adr {}, .", out(reg) address);
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("lea {}, [rip - 1]", out(reg) address);
            println!("{} {:x} 0", $label, address - &__ehdr_start as *const u8 as usize);
        }
    }};
}

struct Ledger<T>(T);

trait Audit {
    fn audit(&self);
}

impl<T> Ledger<T> {
    #[inline(always)]
    fn post(&self) {
        mark!("method");
    }
}

impl<T> Audit for Ledger<T> {
    #[inline(never)]
    fn audit(&self) {
        self.post();
    }
}

fn main() {
    Ledger(vec![String::new()]).audit();
}
