package shop;

import java.io.DataInputStream;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;

/** As generated.py, with classes. Class N calls class N + 1. */
public class Generated extends ClassLoader {
    static final int DEPTH = 200;

    public static class Made_00000000 implements Runnable {
        final Runnable next;

        public Made_00000000(Runnable next) {
            this.next = next;
        }

        public void run() {
            next.run();
        }
    }

    static void sleep(long ms) {
        try {
            Thread.sleep(ms);
        } catch (InterruptedException e) {
            throw new AssertionError(e);
        }
    }

    static void wait_for_ever() {
        sleep(Long.MAX_VALUE);
    }

    Runnable make(String template, int number, Runnable next) throws Exception {
        byte[] code = template.replace("00000000", String.format("%08d", number)).getBytes(StandardCharsets.ISO_8859_1);
        return (Runnable) defineClass(null, code, 0, code.length).getConstructor(Runnable.class).newInstance(next);
    }

    public static void main(String[] arguments) throws Exception {
        InputStream in = Generated.class.getResourceAsStream("Generated$Made_00000000.class");
        byte[] code = new byte[in.available()];
        new DataInputStream(in).readFully(code);
        String template = new String(code, StandardCharsets.ISO_8859_1);
        new Thread(Generated::wait_for_ever).start();
        System.out.println("ready");
        for (int made = 0;; made += DEPTH) {
            Generated loader = new Generated();
            Runnable next = () -> sleep(30);
            for (int number = made + DEPTH; number > made; number--)
                next = loader.make(template, number, next);
            next.run();
        }
    }
}
