<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>org.springframework.boot</groupId>
    <artifactId>spring-boot-starter-parent</artifactId>
    <version>3.5.16</version>
    <relativePath/>
  </parent>

  <groupId>dev.snowlease.examples</groupId>
  <artifactId>orders</artifactId>
  <version>0</version>

  <dependencies>
    <dependency>
      <groupId>com.baomidou</groupId>
      <artifactId>mybatis-plus-spring-boot3-starter</artifactId>
      <version>3.5.18</version>
    </dependency>
    <dependency>
      <groupId>org.postgresql</groupId>
      <artifactId>postgresql</artifactId>
    </dependency>
  </dependencies>

  <build>
    <finalName>orders-before</finalName>
    <plugins>
      <plugin>
        <groupId>org.springframework.boot</groupId>
        <artifactId>spring-boot-maven-plugin</artifactId>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <!-- The whole move, besides the pod's label. -->
    <profile>
      <id>snowlease</id>
      <dependencies>
        <dependency>
          <groupId>dev.snowlease</groupId>
          <artifactId>snowlease-spring-boot-starter</artifactId>
          <version>0.1.0</version>
        </dependency>
      </dependencies>
      <build>
        <finalName>orders-after</finalName>
      </build>
    </profile>
  </profiles>
</project>
