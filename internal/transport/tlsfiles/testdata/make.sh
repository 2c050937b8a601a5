#!/bin/sh
# Makes the files in this folder with keytool and openssl. They protect nothing.
set -eu
rm -f ./*.p12 ./*.jks ./*.pem ./*.key
keytool() { command keytool -J-XX:TieredStopAtLevel=1 -noprompt -storepass changeit "$@"; }
issue() { # name, issuer, key type, extension
  openssl req -x509 -days 36500 -subj "/CN=$1" -nodes -newkey $3 -keyout "$1.key" -out "$1.pem" \
    ${2:+-CA $2.pem -CAkey $2.key} -addext "basicConstraints=$4" -addext subjectAltName=IP:127.0.0.1
}
pack() { name=$1; shift; openssl pkcs12 -export -passout pass:changeit -name "$name" -inkey "$name.key" -in "$name.pem" "$@"; }
ec='ec -pkeyopt ec_paramgen_curve:P-256'
issue root '' "$ec" CA:true
issue middle root "$ec" CA:true
issue server middle rsa:2048 CA:false
issue client root "$ec" CA:false
issue edwards root ed25519 CA:false
issue stranger '' "$ec" CA:false

cat root.pem middle.pem >chain.pem # out of order
pack server -certfile chain.pem -out server.p12
pack server -certfile middle.pem -legacy -out legacy.p12
pack client -certfile root.pem -out client.p12
pack edwards -out edwards.p12
pack stranger -out stranger.p12
openssl pkcs12 -export -passout pass:changeit -nokeys -in root.pem -out unmarked.p12
openssl pkcs8 -topk8 -passout pass:secret -in client.key -out encrypted.key

copy() { keytool -importkeystore -srcstorepass changeit -srckeystore "$1" -destkeystore "$2"; }
trust() { keytool -importcert -alias "$1" -file "$1.pem" -keystore "$2"; }
trust root trust.p12
copy client.p12 two-keys.p12
copy server.p12 two-keys.p12
cp two-keys.p12 crowded.p12
trust root crowded.p12
copy client.p12 key-and-root.p12
cp key-and-root.p12 key-and-stranger.p12
trust root key-and-root.p12
trust stranger key-and-stranger.p12
keytool -genkeypair -alias Generated -keyalg RSA -dname CN=generated -validity 36500 -keystore generated.p12
keytool -genkeypair -alias old -keyalg EC -dname CN=old -validity 36500 -keypass changeit -storetype JKS -keystore old.jks

# Only Java's API can give a key a password of its own.
jshell -s - <<'JAVA'
var password = "changeit".toCharArray();
var store = java.security.KeyStore.getInstance(new File("client.p12"), password);
store.setKeyEntry("client", store.getKey("client", password), "secret".toCharArray(), store.getCertificateChain("client"));
try (var out = new FileOutputStream("key-password.p12")) { store.store(out, password); }
JAVA
rm root.key middle.* server.key server.pem edwards.key edwards.pem stranger.key chain.pem
