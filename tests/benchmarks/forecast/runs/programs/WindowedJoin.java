import java.util.*;
public class WindowedJoin { public static void main(String[] a) { System.out.println("ready");
  ArrayDeque<String> window = new ArrayDeque<>(); Random r = new Random(15);
  for (int i = 0; i < 7000000; i++) { window.add(Long.toHexString(r.nextLong()).repeat(12)); if (window.size() > 300000) window.poll(); } } }
