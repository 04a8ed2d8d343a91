# Skills baked in: this image fetches nothing, and a new tag is a new release of the skills.
# Build the base image first, at the top of skillpack's repo: docker build --tag skillpack .
FROM skillpack
COPY skills /srv/skills
ENV SKILLPACK_SOURCES=/srv/skills \
    SKILLPACK_POLL=0
# Fails the build on a broken skill.
RUN skillpack doctor --mode strict --cache-dir /tmp/doctor && rm -r /tmp/doctor
