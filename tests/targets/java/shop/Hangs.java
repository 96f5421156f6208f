package shop;

import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.AbstractQueuedSynchronizer;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/** Hangs SCENE. Prints "ready" once its threads are on their way to where the scene wants them. */
public class Hangs {
    static class Account {}

    static class Ledger {}

    /** Records who closed it, but any thread may open it. */
    static class Gate extends AbstractQueuedSynchronizer {
        @Override
        protected boolean tryAcquire(int unused) {
            if (!compareAndSetState(0, 1))
                return false;
            setExclusiveOwnerThread(Thread.currentThread());
            return true;
        }

        @Override
        protected boolean tryRelease(int unused) {
            setState(0);
            return true;
        }
    }

    interface Body {
        void run() throws Exception;
    }

    static final CountDownLatch bothBegun = new CountDownLatch(2);
    static volatile long sum;

    static native void lockMutex();

    static Thread start(String name, Body body) {
        Thread thread = new Thread(() -> {
            try {
                body.run();
            } catch (Exception exception) {
                exception.printStackTrace();
            }
        }, name);
        thread.start();
        return thread;
    }

    static void meet(CountDownLatch latch) {
        latch.countDown();
        while (latch.getCount() > 0)
            Thread.yield();
    }

    static void await(Thread thread, Thread.State state) throws Exception {
        while (thread.getState() != state)
            Thread.sleep(1);
    }

    static void forEver() throws Exception {
        Thread.sleep(Long.MAX_VALUE); // for ever
    }

    static void lockBoth(Object first, Object second, CountDownLatch latch) {
        synchronized (first) {
            meet(latch);
            synchronized (second) { // second monitor
                sum++;
            }
        }
    }

    static void lockBoth(Lock first, Lock second, CountDownLatch latch) {
        first.lock();
        meet(latch);
        second.lock(); // second lock
    }

    static synchronized void lockClassThen(Body body) throws Exception {
        body.run();
    }

    static class Left {
        static {
            meet(bothBegun);
            Right.use(); // needs right
        }

        static void use() {}
    }

    static class Right {
        static {
            meet(bothBegun);
            Left.use();
        }

        static void use() {}
    }

    static void monitors() {
        Object account = new Account(), ledger = new Ledger();
        CountDownLatch latch = new CountDownLatch(2);
        start("monitor-1", () -> lockBoth(account, ledger, latch));
        start("monitor-2", () -> lockBoth(ledger, account, latch));
    }

    static void locks() {
        Lock plain = new ReentrantLock(), write = new ReentrantReadWriteLock(true).writeLock();
        CountDownLatch latch = new CountDownLatch(2);
        start("lock-1", () -> lockBoth(plain, write, latch));
        start("lock-2", () -> lockBoth(write, plain, latch));
    }

    static void upgrade() {
        ReentrantReadWriteLock lock = new ReentrantReadWriteLock();
        start("upgrade", () -> lockBoth(lock.readLock(), lock.writeLock(), new CountDownLatch(1)));
    }

    static void mixed() {
        Lock lock = new ReentrantLock();
        CountDownLatch latch = new CountDownLatch(3);
        start("mixed-1", () -> lockClassThen(() -> {
            meet(latch);
            lock.lock();
        }));
        start("mixed-2", () -> {
            lock.lock();
            meet(latch);
            lockMutex();
        });
        start("mixed-3", () -> {
            lockMutex();
            meet(latch);
            lockClassThen(() -> {});
        });
    }

    /** The notifier keeps the monitor, and waits for the end of the thread that needs it back. */
    static void notified() throws Exception {
        Object account = new Account();
        Thread waiter = start("notified", () -> {
            synchronized (account) {
                account.wait();
            }
        });
        await(waiter, Thread.State.WAITING);
        start("joiner", () -> {
            synchronized (account) {
                account.notify();
                waiter.join();
            }
        });
    }

    static void timed() {
        Lock one = new ReentrantLock(), other = new ReentrantLock();
        CountDownLatch latch = new CountDownLatch(2);
        start("patient", () -> lockBoth(one, other, latch));
        start("timed", () -> {
            other.lock();
            meet(latch);
            one.tryLock(1, TimeUnit.HOURS);
        });
    }

    static void abandoned() throws Exception {
        Lock lock = new ReentrantLock();
        start("gone", lock::lock).join();
        start("abandoned", lock::lock);
    }

    static void queue() throws Exception {
        Object account = new Account();
        await(start("holder", () -> {
            synchronized (account) {
                forEver();
            }
        }), Thread.State.TIMED_WAITING);
        for (int i = 1; i <= 3; i++)
            start("queued-" + i, () -> lockBoth(account, account, new CountDownLatch(1)));
    }

    static void idle() {
        Lock lock = new ReentrantLock();
        start("idle-latch", () -> new CountDownLatch(1).await());
        start("idle-semaphore", () -> new Semaphore(0).acquire());
        start("idle-condition", () -> {
            lock.lock();
            lock.newCondition().await();
        });
        start("idle-wait", () -> {
            synchronized (lock) {
                lock.wait();
            }
        });
    }

    static void hangs() throws Exception {
        monitors();
        locks();
        upgrade();
        mixed();
        notified();
        timed();
        abandoned();
        queue();
        idle();
        start("class-1", Left::use);
        start("class-2", Right::use);
    }

    /** Each could be ended by another thread, or is meant to last. */
    static void lookAlikes() throws Exception {
        Gate own = new Gate(), left = new Gate();
        start("closes-twice", () -> {
            own.acquire(1);
            own.acquire(1);
        });
        start("gone", () -> left.acquire(1)).join();
        start("closes-next", () -> left.acquire(1));
        start("joins-itself", () -> Thread.currentThread().join());
    }

    /** Up to JDK 23, a monitor keeps a virtual thread on its carrier. JDK 8 must compile this too. */
    static void virtual() throws Exception {
        Object account = new Account();
        Lock lock = new ReentrantLock();
        CountDownLatch latch = new CountDownLatch(2);
        Runnable monitorFirst = () -> {
            synchronized (account) {
                meet(latch);
                lock.lock();
            }
        };
        Runnable lockFirst = () -> {
            lock.lock();
            meet(latch);
            lockBoth(account, account, latch);
        };
        for (Runnable body : new Runnable[] {monitorFirst, lockFirst})
            Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, body);
    }

    /** Each pair is deadlocked before the objects move. */
    static void moveLocks() throws Exception {
        for (Thread thread : Thread.getAllStackTraces().keySet())
            if (thread.getName().matches("(monitor|lock)-."))
                await(thread, thread.getName().startsWith("lock") ? Thread.State.WAITING : Thread.State.BLOCKED);
        System.gc();
    }

    /** A round fills about as much of the heap as causes one collection. */
    static void collect(int pauseMillis) {
        start("allocator", () -> {
            for (Object[] live = new Object[200000];; Thread.sleep(pauseMillis))
                for (int i = 0; i < live.length; i++)
                    live[i] = new int[4];
        });
    }

    /** Each takes every lock in turn, and never two: any cycle that a dump sees is made of stale readings. */
    static void contend() {
        Object[] accounts = {new Account(), new Account()};
        Lock[] locks = {new ReentrantLock(true), new ReentrantLock(true)};
        for (int i = 0; i < 6; i++) {
            int first = i;
            start("contender-" + i, () -> {
                for (int turn = first;; turn++) {
                    synchronized (accounts[turn % 2]) {
                        Thread.sleep(turn % 64 == 0 ? 100 : 1); // now and then, long enough for a slow dump
                    }
                    locks[turn % 2].lock();
                    Thread.sleep(1);
                    locks[turn % 2].unlock();
                }
            });
        }
    }

    /** Where C2 leaves counted loops without a poll. */
    static long count(int rounds) {
        long value = 1;
        for (int i = 0; i < rounds; i++)
            for (int j = 0; j < rounds; j++)
                value = value * 31 + (value >>> 7 ^ j);
        return value;
    }

    static void holdUpSafepoint() throws Exception {
        for (int i = 0; i < 20000; i++)
            sum += count(10);
        System.out.println("ready");
        start("counter", () -> sum += count(Integer.MAX_VALUE));
        System.in.read();
        System.gc(); // collects
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments[0].equals("safepoint"))
            holdUpSafepoint();
        if (arguments[0].equals("hangs")) {
            System.load(arguments[1]);
            hangs();
        } else if (arguments[0].equals("look-alikes")) {
            lookAlikes();
        } else if (arguments[0].equals("virtual")) {
            virtual();
        } else if (arguments[0].equals("moved-monitors")) {
            monitors();
            moveLocks();
        } else if (arguments[0].equals("moved-locks")) {
            locks();
            moveLocks();
        } else if (arguments[0].equals("contended")) {
            contend();
            collect(0);
        } else {
            monitors();
            locks();
            collect(Integer.parseInt(arguments[1]));
        }
        System.out.println("ready");
        forEver();
    }
}
