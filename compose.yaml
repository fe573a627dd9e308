# Rulewood as a sidecar. Other services of this file reach it at http://rulewood:8000/mcp.
services:
  rulewood:
    build: .
    command: [serve, --http, --host, 0.0.0.0]
    environment:
      RULEWOOD_TOKEN: ${RULEWOOD_TOKEN:?Set RULEWOOD_TOKEN to a long random string}
      RULEWOOD_ALLOWED_HOSTS: rulewood
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - ./data:/data:ro
      - workspace:/workspace
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

volumes:
  workspace:
