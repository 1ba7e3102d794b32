<?xml version="1.0" encoding="UTF-8"?>
<!-- The Redis clients that Counters.java runs. `install_clients` in tests/tools.sh builds it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.snowlease</groupId>
  <artifactId>redis-clients</artifactId>
  <version>1</version>

  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencies>
    <dependency><groupId>redis.clients</groupId><artifactId>jedis</artifactId><version>8.0.2</version></dependency>
    <dependency><groupId>io.lettuce</groupId><artifactId>lettuce-core</artifactId><version>7.9.0.RELEASE</version></dependency>
    <dependency><groupId>org.redisson</groupId><artifactId>redisson</artifactId><version>4.8.0</version></dependency>
    <dependency>
      <groupId>org.springframework.data</groupId><artifactId>spring-data-redis</artifactId><version>4.2.0</version>
    </dependency>
  </dependencies>

  <build>
    <sourceDirectory>src</sourceDirectory>
    <plugins>
      <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.1</version></plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.14.1</version>
        <configuration>
          <compilerArgs><arg>-Xlint:all,-processing,-classfile,-path</arg><arg>-Werror</arg></compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration><outputFile>target/classpath</outputFile></configuration>
      </plugin>
    </plugins>
  </build>
</project>
