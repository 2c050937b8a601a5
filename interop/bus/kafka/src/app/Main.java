package app;

/** Formats the broker's storage, unless that is done, and runs it. The argument is its properties file. */
public class Main {
  public static void main(String[] args) {
    kafka.tools.StorageTool.execute(new String[] {
        "format", "--ignore-formatted", "--config", args[0], "--cluster-id", "dmlyZ2EtaW50ZXJvcC0wMQ",
        "--add-scram", "SCRAM-SHA-256=[name=shop,password=s3cret]",
        "--add-scram", "SCRAM-SHA-512=[name=shop,password=s3cret]",
    }, System.out);
    kafka.Kafka.main(args);
  }
}
