<?xml version="1.0" encoding="UTF-8"?>
<!-- What Draw.java needs. `install_clients` in tests/tools.sh notes the classpath. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.snowlease</groupId>
  <artifactId>beside-cosid</artifactId>
  <version>1</version>

  <dependencies>
    <dependency><groupId>me.ahoo.cosid</groupId><artifactId>cosid-jdbc</artifactId><version>4.1.1</version></dependency>
    <dependency>
      <groupId>org.mariadb.jdbc</groupId><artifactId>mariadb-java-client</artifactId><version>3.5.11</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration><outputFile>target/classpath</outputFile></configuration>
      </plugin>
    </plugins>
  </build>
</project>
