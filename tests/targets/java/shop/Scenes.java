package shop;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;

/** Programs whose stacks are known, for Java 8 and later. The first argument names one. */
public class Scenes {
    public static volatile long sink;
    static volatile long rounds;
    static volatile boolean blocks;

    interface Work {
        void run() throws Exception;
    }

    static void ready() {
        System.out.println("ready");
    }

    static Thread start(String name, Work work) {
        Thread thread = new Thread(() -> {
            try {
                work.run();
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        }, name);
        thread.start();
        return thread;
    }

    static void descend(int depth, Work work) throws Exception {
        if (depth > 0)
            descend(depth - 1, work);
        else
            work.run();
    }

    /* Threads that block, each in its own way. */

    static void parkIfAsked(int depth) {
        if (depth > 0)
            parkIfAsked(depth - 1);
        else
            LockSupport.parkNanos(blocks ? Long.MAX_VALUE : 0);
    }

    static void compileThenPark(CountDownLatch warm) {
        for (int round = 0;; round++) {
            if (round == 200_000)
                warm.countDown();
            parkIfAsked(3);
        }
    }

    static class Plain {
        int size() {
            return 1;
        }
    }

    static class Loaded extends Plain {
        int size() {
            return 2;
        }
    }

    /** Its code assumes that Plain has no subclass, and is given up while the thread is in it. */
    static void deoptimized(Plain plain, CountDownLatch warm) {
        for (int round = 0;; round++) {
            if (round == 200_000)
                warm.countDown();
            sink += plain.size();
            parkIfAsked(1);
        }
    }

    static void awaitBlocked(List<Thread> threads) throws Exception {
        for (Thread thread : threads)
            while (thread.getState() == Thread.State.RUNNABLE)
                Thread.sleep(1);
    }

    public static void blocked() throws Exception {
        Object monitor = new Object(), signal = new Object();
        CountDownLatch warm = new CountDownLatch(2);
        List<Thread> threads = new ArrayList<>();
        threads.add(start("scene: compiled, with a name beyond 15 bytes", () -> compileThenPark(warm)));
        threads.add(start("scene: deoptimized", () -> deoptimized(new Plain(), warm)));
        warm.await();
        blocks = true;
        synchronized (monitor) {
            threads.add(start("scene: deep", () -> descend(300, () -> Thread.sleep(Integer.MAX_VALUE))));
            threads.add(start("scene: stream", () -> IntStream.range(0, 1).forEach(i -> parkIfAsked(0))));
            threads.add(start("scene: reflected", () -> Scenes.class.getDeclaredMethod("parkIfAsked", int.class).invoke(null, 0)));
            threads.add(start("scene: monitor", () -> {
                synchronized (monitor) {
                    sink++;
                }
            }));
            threads.add(start("scene: caf\u00e9 \u8ba2\u5355", () -> {
                synchronized (signal) {
                    signal.wait();
                }
            }));
            awaitBlocked(threads);
            sink += ((Plain) Class.forName("shop.Scenes$Loaded").getDeclaredConstructor().newInstance()).size();
            System.gc();
            ready();
            System.in.read();
        }
        System.exit(0);
    }

    /* Work that times itself. Its loops are of the kind that every JIT gives a poll. */

    static long heavy(long x) {
        for (long i = x & 1; i < 300_000 && x != 0; i += 1 + (x >>> 63)) // heavy loop
            x = x * 6364136223846793005L + i;
        return x;
    }

    static long light(long x) {
        for (long i = x & 1; i < 100_000 && x != 0; i += 1 + (x >>> 63))
            x = x * 2862933555777941757L + i;
        return x;
    }

    static long allocate(int count) {
        Map<Integer, String> parts = new HashMap<>();
        for (int i = 0; i < count; i++)
            parts.put(i, "part " + i);
        return parts.hashCode();
    }

    /** After each line of input, prints the CPU time of each function so far. */
    public static void shares() {
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        long[] spent = new long[3];
        start("reporter", () -> {
            while (System.in.read() >= 0)
                System.out.println("heavy=" + spent[0] + " light=" + spent[1] + " allocate=" + spent[2]);
        });
        for (long round = 0;; round++) {
            long start = clock.getCurrentThreadCpuTime();
            sink += heavy(round + 1); // calls heavy
            long afterHeavy = clock.getCurrentThreadCpuTime();
            sink += light(round + 1);
            long afterLight = clock.getCurrentThreadCpuTime();
            sink += allocate(2000);
            spent[2] += clock.getCurrentThreadCpuTime() - afterLight;
            spent[1] += afterLight - afterHeavy;
            spent[0] += afterHeavy - start;
            if (round == 300)
                ready();
        }
    }

    /* Tiny methods, so that most samples are in a prologue, an epilogue, a stub or an adapter. */

    interface Step {
        long next(long x);
    }

    static final Step[] STEPS = {Scenes::first, Scenes::second, Scenes::third};
    static final long[] FROM = new long[64], TO = new long[64];

    static long first(long x) {
        return firstLeaf(x) + 1;
    }

    static long firstLeaf(long x) {
        return x * 3;
    }

    static long second(long x) {
        return secondLeaf(x) + 2;
    }

    static synchronized long secondLeaf(long x) {
        System.arraycopy(FROM, 0, TO, 0, (int) x & 63);
        return x + 5;
    }

    static long third(long x) {
        return thirdLeaf(x, 1, 2, 3, 4, 5, 6, 7, 8) + 3;
    }

    static long thirdLeaf(long x, int a, int b, int c, int d, int e, int f, int g, int h) {
        return x + a + b + c + d + e + f + g + h;
    }

    static long dispatch(long x) {
        for (Step step : STEPS)
            x = step.next(x);
        return x;
    }

    public static void calls() {
        for (;; rounds++)
            sink = dispatch(rounds);
    }

    static void readyWhenWarm() {
        start("timer", () -> {
            while (rounds < 100_000)
                Thread.sleep(1);
            ready();
        });
    }

    /** The interpreter makes no frame for these, and calls a stub. */
    public static void mathematics() {
        for (;; rounds++)
            sink = (long) Math.pow(Math.sin(rounds), Math.log(rounds));
    }

    /* JNI: down() is native, and calls up(). */

    static native void down();

    static native void pause();

    static void up() {
        sink += light(1);
    }

    public static void jni(String library) {
        System.load(library);
        start("paused", Scenes::pause);
        ready();
        for (;;)
            down();
    }

    /* Classes that come and go. Ping and Pong differ only in names and lines, and each has its own caller. */

    public static class Ping implements Runnable {
        public void run() {
            for (int i = 0; i < 40_000; i++) // Ping
                sink++;
        }
    }

    public static class Pong implements Runnable {
        public void run() {
            for (int i = 0; i < 40_000; i++) // Pong
                sink++;
        }
    }

    static class Loader extends ClassLoader {
        Runnable load(String folder, String name, String newName) throws Exception {
            byte[] bytes = Files.readAllBytes(Paths.get(folder, "shop", "Scenes$" + name + ".class"));
            bytes = new String(bytes, "ISO-8859-1").replace(name, newName).getBytes("ISO-8859-1");
            return (Runnable) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    static void callPing(Runnable work) {
        work.run();
    }

    static void callPong(Runnable work) {
        work.run();
    }

    /** With "Ping" for `nameOfPong`, it is as if one class were edited and loaded again. */
    public static void unloading(String nameOfPong) throws Exception {
        String folder = System.getProperty("java.class.path");
        ready();
        for (Random random = new Random(1);; System.gc()) {
            boolean isPing = random.nextBoolean();
            Runnable work = new Loader().load(folder, isPing ? "Ping" : "Pong", isPing ? "Ping" : nameOfPong);
            for (int i = 0; i < 20; i++) {
                if (isPing)
                    callPing(work);
                else
                    callPong(work);
            }
            work = null;
        }
    }

    /** From JDK 21 on. */
    public static void virtual() throws Exception {
        Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
        Class.forName("java.lang.Thread$Builder").getMethod("start", Runnable.class).invoke(builder, (Runnable) Scenes::calls);
        System.in.read();
    }

    /* Adds up the gaps in the clock, as stall.c does. */

    static long watchClock(long spanNs) {
        long last = System.nanoTime(), lost = 0;
        for (long end = last + spanNs, now; last < end; last = now) {
            now = System.nanoTime();
            lost += now - last >= 2000 ? now - last : 0;
        }
        return lost;
    }

    public static void stall(String seconds, String depth) throws Exception {
        for (int i = 0; i < 20_000; i++)
            watchClock(10_000);
        descend(Integer.parseInt(depth), () -> {
            ready();
            System.out.println("lost_us=" + watchClock((long) (Double.parseDouble(seconds) * 1e9)) / 1000);
        });
    }

    public static void main(String[] arguments) throws Exception {
        switch (arguments[0]) {
        case "blocked": blocked(); break;
        case "shares": shares(); break;
        case "calls": readyWhenWarm(); calls(); break;
        case "mathematics": readyWhenWarm(); mathematics(); break;
        case "jni": jni(arguments[1]); break;
        case "unloading": unloading(arguments[1]); break;
        case "virtual": readyWhenWarm(); virtual(); break;
        case "stall": stall(arguments[1], arguments[2]); break;
        default: throw new IllegalArgumentException(arguments[0]);
        }
    }
}
