<?xml version="1.0" encoding="UTF-8"?>
<!-- The plug-ins alone, on Java 8 and Hibernate 5. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>dev.snowlease.apps</groupId>
    <artifactId>apps</artifactId>
    <version>0</version>
  </parent>
  <artifactId>no-spring</artifactId>

  <properties>
    <maven.compiler.release>8</maven.compiler.release>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.hibernate</groupId>
      <artifactId>hibernate-core</artifactId>
      <version>5.6.15.Final</version>
    </dependency>
    <dependency>
      <groupId>com.baomidou</groupId>
      <artifactId>mybatis-plus-core</artifactId>
      <version>3.5.18</version>
    </dependency>
    <dependency>
      <groupId>com.h2database</groupId>
      <artifactId>h2</artifactId>
      <version>2.2.224</version>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>5.12.2</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <configuration>
          <jvm>${env.SNOWLEASE_LANGUAGES}/java8/bin/java</jvm>
          <environmentVariables>
            <SNOWLEASE_URL>${env.SNOWLEASE_TEST_URL}</SNOWLEASE_URL>
          </environmentVariables>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
