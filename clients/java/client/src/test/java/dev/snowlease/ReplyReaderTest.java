package dev.snowlease;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.ByteArrayInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ReplyReaderTest {
  private static final String OK = "HTTP/1.1 200 OK\r\n";

  @Test
  void aReplyIsReadInAnyPiecesAndOnlyWhole() throws IOException, Failure {
    for (int seed = 0; seed < 500; seed++) {
      Random random = new Random(seed);
      StringBuilder body = new StringBuilder();
      String reply = write(random, body);
      assertEquals(body.toString(), read(reply, random).body, "seed " + seed);
      String part = reply.substring(0, reply.length() - 1 - random.nextInt(seed % 2 == 0 ? 5 : reply.length()));
      assertThrows(EOFException.class, () -> read(part, random), "seed " + seed);
    }
  }

  @Test
  void aDamagedReplyIsReadOrRefusedAndNeverCrashes() {
    int refused = 0;
    for (int seed = 0; seed < 3_000; seed++) {
      Random random = new Random(seed);
      StringBuilder reply = new StringBuilder(write(random, new StringBuilder()));
      reply.setCharAt(random.nextInt(reply.length()), (char) random.nextInt(256));
      try {
        read(reply.toString(), random);
      } catch (IOException | Failure expected) {
        refused++;
      }
    }
    assertTrue(refused > 500, refused + " were refused");
  }

  @ParameterizedTest
  @ValueSource(strings = {
      "-ERR", OK + "\r\n213", OK + "Content-Length: -1\r\n\r\n", OK + "Content-Length: 16777217\r\n\r\n",
      OK + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n21", OK + "Transfer-Encoding: chunked\r\n\r\nffffffffff\r\n",
  })
  void whatNoSidecarSendsIsABadReply(String reply) {
    assertEquals("bad-reply", assertThrows(Failure.class, () -> read(reply, new Random(0))).code);
  }

  @Test
  void aConnectionThatWillCloseIsNotKept() throws IOException, Failure {
    assertTrue(read(OK + "Content-Length: 1\r\n\r\n7", new Random(0)).keepsAlive);
    assertFalse(read(OK + "Connection: Close\r\nContent-Length: 1\r\n\r\n7", new Random(0)).keepsAlive);
  }

  private static String write(Random random, StringBuilder body) {
    StringBuilder chunks = new StringBuilder();
    for (int left = random.nextInt(4); left > 0; left--) {
      String chunk = random.nextLong() + "\r\n";
      body.append(chunk);
      chunks.append(Integer.toHexString(chunk.length())).append("\r\n").append(chunk).append("\r\n");
    }
    return random.nextBoolean() ? OK + "X-Other: a:b\r\ncontent-LENGTH:  " + body.length() + "\r\n\r\n" + body
        : OK + "Transfer-Encoding: chunked\r\n\r\n" + chunks + "0\r\n\r\n";
  }

  private static Reply read(String reply, Random random) throws IOException, Failure {
    ByteArrayInputStream bytes = new ByteArrayInputStream(reply.getBytes(StandardCharsets.ISO_8859_1));
    return new ReplyReader().read(buffer -> bytes.read(buffer, 0, random.nextInt(20)));
  }
}
