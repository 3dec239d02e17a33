/* A ray tracer that draws a field of spheres as text. */
#include <math.h>
#include <stdio.h>

enum { WIDTH = 960, HEIGHT = 480, SPHERES = 196, BOUNCES = 3, SHADOW_RAYS = 6 };

typedef struct { double x, y, z; } Vec;
typedef struct { Vec centre; double radius; } Sphere;

static Sphere scene[SPHERES];
static double image[HEIGHT][WIDTH];

static Vec along(Vec from, Vec direction, double distance) {
  return (Vec){from.x + direction.x * distance, from.y + direction.y * distance,
               from.z + direction.z * distance};
}

static Vec unit(Vec v) {
  double length = sqrt(v.x * v.x + v.y * v.y + v.z * v.z);
  return (Vec){v.x / length, v.y / length, v.z / length};
}

/* Tests the ray against every sphere. A grid or a tree would skip most of them. */
static const Sphere *nearest_hit(Vec from, Vec ray, double *distance) {
  const Sphere *nearest = NULL;
  *distance = INFINITY;
  for (const Sphere *s = scene; s < scene + SPHERES; s++) {
    double x = s->centre.x - from.x, y = s->centre.y - from.y, z = s->centre.z - from.z;
    double ahead = x * ray.x + y * ray.y + z * ray.z;
    double inside = s->radius * s->radius - (x * x + y * y + z * z - ahead * ahead);
    double t = inside < 0 ? INFINITY : ahead - sqrt(inside);
    nearest = t > 1e-6 && t < *distance ? (*distance = t, s) : nearest;
  }
  return nearest;
}

/* Several rays to a wide lamp give soft shadows. */
static double light_at(Vec point, Vec normal) {
  double light = 0, distance;
  for (int i = 0; i < SHADOW_RAYS; i++) {
    Vec lamp = unit((Vec){0.5 + 0.04 * i, 1, -0.4});
    double facing = normal.x * lamp.x + normal.y * lamp.y + normal.z * lamp.z;
    if (facing > 0 && !nearest_hit(point, lamp, &distance))
      light += facing / SHADOW_RAYS;
  }
  return light;
}

static double marble(Vec point) {
  double veins = 0;
  for (int octave = 1; octave <= 60; octave++) {
    double phase = (point.x + point.y * 2 + point.z * 3) * octave;
    veins += (phase - (long)phase) / octave;
  }
  return 0.8 + veins / 20;
}

static double trace(Vec from, Vec ray, int bounces) {
  double distance;
  const Sphere *sphere = nearest_hit(from, ray, &distance);
  if (!sphere)
    return 0.05;
  Vec point = along(from, ray, distance);
  Vec normal = unit(along(point, sphere->centre, -1));
  double colour = light_at(point, normal) * marble(point);
  if (bounces == 0)
    return colour;
  double towards = ray.x * normal.x + ray.y * normal.y + ray.z * normal.z;
  return 0.7 * colour + 0.3 * trace(point, along(ray, normal, -2 * towards), bounces - 1);
}

static void build_scene(void) {
  for (int i = 0; i < SPHERES; i++)
    scene[i] = (Sphere){{i % 14 * 2 - 13, i * 7 % 3 * 0.3, i / 14 * 2}, 0.9};
}

static void render(void) {
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++) {
      Vec ray = unit((Vec){x - WIDTH / 2.0, -y - HEIGHT / 4.0, WIDTH * 0.8});
      image[y][x] = trace((Vec){0, 6, -6}, ray, BOUNCES);
    }
}

static void blur(void) {
  for (int y = 7; y < HEIGHT - 7; y++)
    for (int x = 7; x < WIDTH - 7; x++) {
      double sum = 0;
      for (int i = 0; i < 15 * 15; i++)
        sum += image[y + i / 15 - 7][x + i % 15 - 7];
      image[y][x] = 0.8 * image[y][x] + 0.2 * sum / (15 * 15);
    }
}

static void print_image(void) {
  for (int y = 0; y < HEIGHT; y += 20) {
    for (int x = 0; x < WIDTH; x += 12)
      putchar(" .:-=+*#%@"[(int)(fmin(fmax(image[y][x], 0), 1) * 9)]);
    putchar('\n');
  }
}

int main(void) {
  build_scene();
  render();
  blur();
  print_image();
  return 0;
}
