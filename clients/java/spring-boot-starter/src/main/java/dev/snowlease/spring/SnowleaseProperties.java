package dev.snowlease.spring;

import dev.snowlease.Snowlease;
import java.time.Duration;
import org.springframework.boot.context.properties.ConfigurationProperties;

/**
 * The properties under {@code snowlease}. An unknown one stops the app, unless it is a variable or a system property:
 * Kubernetes gives pods variables such as SNOWLEASE_PORT for each Service whose name begins so.
 */
@ConfigurationProperties(prefix = "snowlease", ignoreUnknownFields = false)
public class SnowleaseProperties {
  /** The sidecar's port, as http://HOST:PORT. It wins over the socket. */
  private String url;

  /** The sidecar's Unix socket. A labelled pod is given it in SNOWLEASE_SOCKET. */
  private String socket;

  /** How long a call may take, with its retries. The default is 15s. */
  private Duration timeout = Snowlease.DEFAULT_TIMEOUT;

  /** Whether the client may hold values for a short time, as it does by default. If not, each is a round trip. */
  private Boolean blocks;

  /** Whether to make IDs in memory, for tests. They are not unique, so a pod that has a sidecar refuses this. */
  private Boolean fake = false;

  private final MybatisPlus mybatisPlus = new MybatisPlus();

  public String getUrl() {
    return url;
  }

  public void setUrl(String url) {
    this.url = url;
  }

  public String getSocket() {
    return socket;
  }

  public void setSocket(String socket) {
    this.socket = socket;
  }

  public Duration getTimeout() {
    return timeout;
  }

  public void setTimeout(Duration timeout) {
    this.timeout = timeout;
  }

  public Boolean getBlocks() {
    return blocks;
  }

  public void setBlocks(Boolean blocks) {
    this.blocks = blocks;
  }

  public Boolean getFake() {
    return fake;
  }

  public void setFake(Boolean fake) {
    this.fake = fake;
  }

  public MybatisPlus getMybatisPlus() {
    return mybatisPlus;
  }

  /** The properties under {@code snowlease.mybatis-plus}. */
  public static class MybatisPlus {
    /** Whether snowlease fills MyBatis-Plus's ASSIGN_ID keys. Switch it off to keep a generator of your own. */
    private Boolean enabled = true;

    public Boolean getEnabled() {
      return enabled;
    }

    public void setEnabled(Boolean enabled) {
      this.enabled = enabled;
    }
  }
}
