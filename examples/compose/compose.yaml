# Set the variables in your shell, or in a .env file beside this one, and run: docker compose up --build --wait
services:
  skillpack:
    build: ../..
    image: skillpack
    environment:
      SKILLPACK_SOURCES: ${SKILLPACK_SOURCES:?name your skills repo, such as https://git.example.com/platform/skills}
      SKILLPACK_API_KEY: ${SKILLPACK_API_KEY:?choose the token that clients will send}
      # For a private repo.
      SKILLPACK_SOURCE_TOKEN: ${SKILLPACK_SOURCE_TOKEN:-}
    ports:
      # Plain HTTP, so for this machine only. A proxy with TLS can take it further.
      - 127.0.0.1:8080:8080
    volumes:
      # Lets it restart while the repo is out of reach.
      - cache:/var/cache/skillpack
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    restart: unless-stopped

volumes:
  cache:
