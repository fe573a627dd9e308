from threadpoolctl import threadpool_info, threadpool_limits

from rulewood import blas


def threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_calls_that_overlap_give_back_the_users_threads_when_the_last_ends():
    blas._libraries.cache_clear()
    first, second = blas.one_blas_thread(), blas.one_blas_thread()
    with threadpool_limits(2, user_api="blas"):
        before = threads()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert threads() <= {1}
        assert threads() == before
