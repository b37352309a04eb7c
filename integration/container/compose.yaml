# A gateway with no privileges, and Paddock beside it. They share the socket and the workspaces, and nothing else.
# docs/container.md gives the reason for each privilege.
services:
  paddock:
    image: localhost/paddock
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, NET_ADMIN, NET_BIND_SERVICE, SETFCAP, SETGID, SETPCAP, SETUID, SYS_ADMIN, SYS_PTRACE]
    devices: [/dev/fuse]
    security_opt:
      - no-new-privileges
      - apparmor=unconfined
      - seccomp=unconfined
      - label=disable
    volumes:
      - socket:/run/paddock
      - workspaces:/workspaces
      - state:/var/lib/paddock

  gateway:
    # Put your gateway's image and command here. This stand-in only has the `paddock` client.
    image: localhost/paddock
    entrypoint: [sleep]
    command: [infinity]
    init: true
    user: "1000:1000"
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    depends_on: [paddock]
    volumes:
      - socket:/run/paddock:ro,z
      - workspaces:/workspaces:z

volumes:
  socket:
  workspaces:
  state:
