#include "core/multinomial/race.cuh"
#include "core/multinomial/search.cuh"

namespace paddle_rng::portable::multinomial {

void draw_on_cuda(const Draw& draw, const Ticket& ticket, const Seeder& seeder) {
  visit_floating(draw.array[kParameter].dtype, [&]<class T>(T) {
    Rows(draw).replaces ? search<T>(draw, ticket, seeder) : race<T>(draw, ticket, seeder);
  });
}

}  // namespace paddle_rng::portable::multinomial
