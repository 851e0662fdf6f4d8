# The defaults of the Docker image. They suit `docker run -p 9092:9092`.
data-dir: /data
kafka-listen: 0.0.0.0:9092
kafka-advertise: 127.0.0.1:9092
http-listen: 0.0.0.0:8081
