import java.util.HashMap;

/** outer calls middle calls inner, which computes and allocates. Run with -XX:-Inline to keep them apart. */
public class Chain {
    static long inner(int n) {
        HashMap<Integer, String> parts = new HashMap<>();
        for (int i = 0; i < n; i++)
            parts.put(i, "part " + i);
        return parts.hashCode() + System.nanoTime();
    }

    static long middle(int n) {
        return inner(n) + 1;
    }

    static long outer(int n) {
        return middle(n) + 1;
    }

    public static void main(String[] arguments) {
        for (long round = 0;; round++) {
            outer(20);
            if (round == 20000)
                System.out.println("ready");
        }
    }
}
