/** `array N` fills one array of N MiB. `churn N` holds N MiB while it makes 1,500 MiB of garbage. */
public class Heap {
    public static void main(String[] arguments) {
        int mib = Integer.parseInt(arguments[1]);
        if (arguments[0].equals("array")) {
            java.util.Arrays.fill(new byte[mib << 20], (byte) 1);
        } else {
            byte[][] held = new byte[mib << 10][];
            for (int step = 0; step < 1500 << 10; step++) held[step % held.length] = new byte[1000];
        }
        System.out.println(Runtime.getRuntime().maxMemory());
    }
}
