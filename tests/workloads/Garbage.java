/** Drops 300 MiB, then echoes its input. Its first line is its pid and the most that its heap may be. */
public class Garbage {
    static byte[][] held;

    public static void main(String[] arguments) throws Exception {
        held = new byte[arguments.length == 0 ? 3000 : 0][100 << 10];
        held = null;
        System.out.println(ProcessHandle.current().pid() + " " + Runtime.getRuntime().maxMemory());
        System.in.transferTo(System.out);
    }
}
