about: A store on the first node, and a clerk on each that needs it
cpus: 0.25
ports: [store_port, clerk_port]
parameters:
  - name: listener
    about: a program that listens at the address that it is given
    find: printenv LISTENER
  - name: store
    default: "{{first}}:{{first_store_port}}"
  - name: greeting
    default: hello
env:
  STORE: "{{store}}"
files:
  conf/site.xml: <greeting>{{greeting}}</greeting>
client:
  env:
    SHOP: "{{dir}}"
  path: ["{{dir}}/bin"]
  files:
    secret: "{{secret}}"
services:
  - name: store
    on: first
    external: store
    prepare: echo "prepare $node" >>"events.$cluster"
    run: |
      sleep 0.2
      echo "store $node $address:$store_port" >>"events.$cluster"
      exec "$listener" listen "$address:$store_port"
    ready: {port: store_port}
  - name: clerk
    on: each
    after: [store]
    run: |
      echo "clerk $node $address:$clerk_port $STORE $$ $dir" >>"events.$cluster"
      printf '%s\n' "$greeting" >"greeting.$cluster"
      exec "$listener" listen "$address:$clerk_port"
    ready:
      says: listening
      check: test -f "$dir/conf/site.xml"
    restarts: 1
    busy: echo asked >>"asked.$cluster.$node"; test -e "busy.$cluster.$node"
