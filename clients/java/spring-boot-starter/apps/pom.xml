<?xml version="1.0" encoding="UTF-8"?>
<!-- Apps that test the installed starter, each with other frameworks. Run them with `tasks test`. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>dev.snowlease.apps</groupId>
  <artifactId>apps</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <modules>
    <module>boot3</module>
    <module>boot4</module>
    <module>boot-alone</module>
    <module>no-spring</module>
  </modules>

  <properties>
    <boot3.version>3.5.16</boot3.version>
    <boot4.version>4.2.0</boot4.version>
    <maven.compiler.release>17</maven.compiler.release>
    <maven.compiler.parameters>true</maven.compiler.parameters>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencies>
    <dependency>
      <groupId>dev.snowlease</groupId>
      <artifactId>snowlease-spring-boot-starter</artifactId>
      <version>0.1.0</version>
    </dependency>
  </dependencies>

  <build>
    <pluginManagement>
      <plugins>
        <plugin>
          <artifactId>maven-resources-plugin</artifactId>
          <version>3.3.1</version>
        </plugin>
        <plugin>
          <artifactId>maven-compiler-plugin</artifactId>
          <version>3.14.1</version>
        </plugin>
        <plugin>
          <artifactId>maven-surefire-plugin</artifactId>
          <version>3.5.4</version>
          <configuration>
            <argLine>-XX:TieredStopAtLevel=1 -XX:+UseSerialGC</argLine>
            <failIfNoTests>true</failIfNoTests>
            <redirectTestOutputToFile>true</redirectTestOutputToFile>
          </configuration>
        </plugin>
      </plugins>
    </pluginManagement>
  </build>
</project>
