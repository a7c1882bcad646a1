# slow
# packages: default-jdk-headless
# Compiles and runs a program with threads, garbage, a caught null pointer, a child and a socket; then attaches to it.
cat >Work.java <<'END'
import java.net.*;
import java.nio.file.*;
import java.util.stream.*;

public class Work {
    public static void main(String[] args) throws Exception {
        long sum = IntStream.range(0, 200000).parallel().mapToLong(i -> {
            try { return (i % 1000 == 0 ? null : new byte[4096]).length; } catch (NullPointerException e) { return 0; }
        }).sum();
        String child = new String(new ProcessBuilder("echo", "child").start().getInputStream().readAllBytes()).trim();
        try (ServerSocket server = new ServerSocket(0); Socket client = new Socket("localhost", server.getLocalPort())) {
            client.getOutputStream().write(7);
            Files.writeString(Path.of("result"), sum + " " + child + " " + server.accept().getInputStream().read());
        }
        Thread.sleep(600000);
    }
}
END
javac Work.java
jar cfe work.jar Work Work.class
java -Xmx64m -jar work.jar &
eventually test -s result
[ "$(cat result)" = "818380800 child 7" ]
jcmd $! Thread.print | grep Work.main
