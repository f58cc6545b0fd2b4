import java.util.*;
public class BoxedCounts { public static void main(String[] a) { System.out.println("ready");
  TreeMap<String, long[]> seen = new TreeMap<>(); Random r = new Random(9);
  while (true) seen.put(Long.toHexString(r.nextLong()), new long[r.nextInt(40)]); } }
