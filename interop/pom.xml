<?xml version="1.0" encoding="UTF-8"?>
<!-- The parent of every Spring application in this folder. A profile selects the generation. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>virga.interop</groupId>
  <artifactId>parent</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <maven.compiler.release>17</maven.compiler.release>
    <maven.compiler.parameters>true</maven.compiler.parameters>
    <out>${project.basedir}/target</out>
  </properties>

  <profiles>
    <profile>
      <id>boot3</id>
      <properties>
        <boot.version>3.5.16</boot.version>
        <cloud.version>2025.0.0</cloud.version>
      </properties>
    </profile>
    <profile>
      <id>boot4</id>
      <properties>
        <boot.version>4.2.0</boot.version>
        <cloud.version>2026.0.0</cloud.version>
      </properties>
    </profile>
    <profile>
      <id>netflix</id>
      <properties>
        <boot.version>2.3.12.RELEASE</boot.version>
        <cloud.version>Hoxton.SR12</cloud.version>
        <maven.compiler.release>11</maven.compiler.release>
      </properties>
    </profile>
  </profiles>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>org.springframework.boot</groupId>
        <artifactId>spring-boot-dependencies</artifactId>
        <version>${boot.version}</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
      <dependency>
        <groupId>org.springframework.cloud</groupId>
        <artifactId>spring-cloud-dependencies</artifactId>
        <version>${cloud.version}</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <build>
    <directory>${out}</directory>
    <sourceDirectory>${project.basedir}/src</sourceDirectory>
    <pluginManagement>
      <plugins>
        <plugin>
          <artifactId>maven-compiler-plugin</artifactId>
          <version>3.14.0</version>
        </plugin>
        <plugin>
          <artifactId>maven-dependency-plugin</artifactId>
          <version>3.8.1</version>
        </plugin>
      </plugins>
    </pluginManagement>
  </build>
</project>
